#!/bin/sh
# install.sh cpu|gpu FOLDER: a new environment, and the default bundle in FEWSHOT_CACHE_DIR.
set -eu
python3 -m venv "$2"
"$2/bin/pip" install --no-cache-dir "$(cd "$(dirname "$0")/.." && pwd)[$1,postgres]"
downloads=$(mktemp -d)
HF_HOME="$downloads" "$2/bin/python" -c \
    'from fewshot_export.built_in import DEFAULT_BACKBONE, find_bundle; find_bundle(DEFAULT_BACKBONE)'
rm -r "$downloads"
