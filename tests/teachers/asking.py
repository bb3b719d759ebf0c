"""A short way to a teacher's translations, for the tests in this folder."""

import torch

from hf_ka.models.directions import Direction

CPU = torch.device("cpu")
EN_DE = Direction("en", "de")


def translations(teacher, texts, direction=EN_DE):
    with teacher.loaded(CPU) as loaded:
        return loaded.translate(direction, texts)
