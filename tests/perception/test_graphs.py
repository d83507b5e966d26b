"""The shipped graphs and embeddings, against the publishers' models in torch."""

import numpy as np
import pytest

from vla.perception.nouns import NOUNS
from vla.perception.towers import SHIPPED, Owl, Siglip, resized
from vla.perception.words import EmbeddedName, GeneralWords
from vla.runtime.published import OWL, SIGLIP

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("published")]

TEXT = "a photo of a child's 2 crème-coloured mugs."
BLOTCHES = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)


def in_torch(kind, published, image, **padding):
    import torch
    import transformers

    source = {"pretrained_model_name_or_path": published.repository, "revision": published.revision}
    model = getattr(transformers, kind).from_pretrained(**source, use_safetensors=True)
    inputs = transformers.AutoProcessor.from_pretrained(**source)(
        text=[TEXT], images=image, return_tensors="pt", **padding
    )
    with torch.inference_mode():
        return model, model(**inputs)


def test_owl_matches_torch():
    image, owl = resized(BLOTCHES, 768, 768), Owl()
    _, expected = in_torch("OwlViTForObjectDetection", OWL, image)
    boxes, features = owl.see(image)
    centres, sizes = np.split(expected.pred_boxes[0].numpy(), 2, axis=1)
    assert boxes == pytest.approx(np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1), abs=1e-3)
    assert features @ owl.read(TEXT) == pytest.approx(expected.logits[0, :, 0].numpy(), abs=0.01)


def test_siglip_matches_torch():
    image, siglip = resized(BLOTCHES, 224, 224), Siglip(exact=True)
    model, expected = in_torch("SiglipModel", SIGLIP, image, padding="max_length", max_length=64)
    features = expected.image_embeds[0].numpy() * model.logit_scale.exp().item()
    assert siglip.see(image) == pytest.approx(features, abs=0.005)
    assert siglip.read(TEXT) == pytest.approx(expected.text_embeds[0].numpy(), abs=1e-4)


def test_integers_give_nearly_the_same_logits():
    image, words = resized(BLOTCHES, 224, 320), GeneralWords.shipped()
    errors = words.siglip @ (Siglip().see(image) - Siglip(exact=True).see(image))
    assert 0 < errors.std() < 0.3


def test_the_package_holds_what_make_backbone_writes():
    from vla.export.backbone import GRAPHS

    for name, write in GRAPHS.items():
        assert (SHIPPED / f"{name}.onnx").read_bytes() == write()
    words, models = GeneralWords.shipped(), (Owl(), Siglip())
    for noun in NOUNS[::20]:
        fresh = EmbeddedName.read(noun, *models)
        assert words.noun(noun).siglip == pytest.approx(fresh.siglip, abs=1e-3)
        assert words.noun(noun).owl == pytest.approx(fresh.owl, abs=1e-3)
