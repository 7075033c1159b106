"""Tiny models with random weights, saved in the layouts of timm and transformers."""

import torch


def timm_network(classes=2):
    import timm

    torch.manual_seed(0)
    return timm.create_model("test_resnet", num_classes=classes).eval()


def transformers_network():
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_ratio": 1}
    config = transformers.Dinov2Config(image_size=16, patch_size=4, initializer_range=0.2, **sizes)
    return transformers.Dinov2ForImageClassification(config).eval()


def timm_folder(folder):
    from timm.models import save_for_hf

    save_for_hf(timm_network(), folder, safe_serialization=True)
    return folder


def transformers_folder(folder):
    transformers_network().save_pretrained(folder)
    return folder
