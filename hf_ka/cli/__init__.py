"""The `hf-ka` command. Modules here import torch only inside `run`, so that help is instant."""
