"""Speed and accuracy beside peers. They are not part of the installed package."""
