import re

import pytest
import torch
import transformers

from excode_utils.training.layer_decay import compute_lr_multipliers

ARCHITECTURES = "bert roberta xlm-roberta distilbert deberta-v2 electra modernbert gpt2 xlm mpnet"


@pytest.mark.parametrize("model_type", ARCHITECTURES.split())
def test_multipliers_follow_depth_and_not_registration_order(model_type):
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(model_type, vocab_size=20, pad_token_id=1, **sizes)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    actual = compute_lr_multipliers(model, lambda: model(torch.tensor([[5, 6, 7]])), 0.5)
    assert actual.keys() == dict(model.named_parameters()).keys()
    for name, multiplier in actual.items():
        if index := re.search(r"\.(\d+)\.", name):
            expected = 0.5 ** (3 - int(index[1]))
        else:
            expected = 0.5**4 if re.search("emb|wte|wpe|relative", name) else 1
        assert multiplier == expected, name
