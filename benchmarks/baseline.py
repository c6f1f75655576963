"""The plain way to serve this job: FastAPI, transformers in fp32 at 224 px, logistic regression.

uvicorn benchmarks.baseline:app --port 8001
"""

import uuid
from typing import Annotated, Any

import numpy as np
import torch
from fastapi import FastAPI, Form, UploadFile
from numpy.typing import NDArray
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)

app = FastAPI()
model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
classifiers: dict[str, LogisticRegression] = {}


def embed(images: list[UploadFile]) -> NDArray[np.float32]:
    pictures = [Image.open(image.file).convert("RGB").resize((224, 224)) for image in images]
    pixels = (np.array(pictures, dtype=np.float32) / 255 - MEAN) / DEVIATION
    with torch.inference_mode():
        return np.asarray(model(torch.from_numpy(pixels).permute(0, 3, 1, 2)).pooler_output)


def fit(features: NDArray[np.float32], labels: list[str]) -> LogisticRegression:
    return LogisticRegression(max_iter=1000).fit(features, labels)


@app.post("/episodes", status_code=201)
def create(images: list[UploadFile], labels: Annotated[list[str], Form()]) -> dict[str, str]:
    episode_id = uuid.uuid4().hex
    classifiers[episode_id] = fit(embed(images), labels)
    return {"id": episode_id}


@app.post("/episodes/{episode_id}/predict")
def predict(episode_id: str, images: list[UploadFile]) -> dict[str, Any]:
    classifier = classifiers[episode_id]
    rows = classifier.predict_proba(embed(images))
    return {
        "predictions": [
            {"label": str(classifier.classes_[row.argmax()]), "confidence": float(row.max())}
            for row in rows
        ]
    }


@app.delete("/episodes/{episode_id}", status_code=204)
def delete(episode_id: str) -> None:
    del classifiers[episode_id]
