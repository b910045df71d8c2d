"""Time our training loop against a `transformers.Trainer` that is configured alike.

    python benchmarks/finetuning.py --data sail2017 --rows 1000

Both get the same model, rows and hyperparameters, frozen word embeddings, batches grouped by
length, and the same precision. Each time covers loading, training, validation and saving.
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from sklearn.metrics import f1_score
from transformers import (
    AutoModelForSequenceClassification,
    EvalPrediction,
    PrinterCallback,
    Trainer,
    TrainingArguments,
)

from excode_utils.config import TrainingConfig
from excode_utils.corpus import load_corpus
from excode_utils.corpus.labels import select_labelled_rows
from excode_utils.inference.loading import select_device, select_half_dtype
from excode_utils.training.batching import MAX_TRAINING_TOKENS, tokenize_texts
from excode_utils.training.finetuning import finetune_classifier
from excode_utils.training.loop import WARMUP_FRACTION
from excode_utils.training.model_io import load_trainable_model


def run_loop(name: str, corpus: pd.DataFrame, directory: Path, config: TrainingConfig) -> float:
    return finetune_classifier(name, corpus, directory, config)["validation_weighted_f1"].max()


def run_trainer(name: str, corpus: pd.DataFrame, directory: Path, config: TrainingConfig) -> float:
    classes = sorted(set(corpus["label"]))
    model, tokenizer = load_trainable_model(
        AutoModelForSequenceClassification, name, config, num_labels=len(classes)
    )
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = config.dropout

    def build_examples(split: str) -> list[dict[str, object]]:
        table = select_labelled_rows(corpus, split)
        rows = tokenize_texts(tokenizer, table["text"].tolist(), MAX_TRAINING_TOKENS)
        pairs = zip(rows, table["label"], strict=True)
        return [{"input_ids": ids, "labels": classes.index(label)} for ids, label in pairs]

    def compute_metrics(output: EvalPrediction) -> dict[str, float]:
        return {"f1": f1_score(output.label_ids, output.predictions.argmax(1), average="weighted")}

    device = select_device()
    arguments = TrainingArguments(
        str(directory),
        num_train_epochs=config.epochs,
        learning_rate=config.learning_rate,
        warmup_steps=WARMUP_FRACTION,
        per_device_train_batch_size=config.batch_size,
        per_device_eval_batch_size=config.batch_size,
        train_sampling_strategy="group_by_length",
        bf16=select_half_dtype(device) == torch.bfloat16,
        fp16=select_half_dtype(device) == torch.float16,
        eval_strategy="epoch",
        save_strategy="no",  # This favours Trainer: our loop writes checkpoints.
        seed=config.seed,
        use_cpu=device.type == "cpu",
    )
    trainer = Trainer(
        model,
        arguments,
        train_dataset=build_examples("train"),
        eval_dataset=build_examples("validation"),
        processing_class=tokenizer,
        compute_metrics=compute_metrics,
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trainer.save_model()
    return max(entry.get("eval_f1", 0) for entry in trainer.state.log_history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", default="sample")
    parser.add_argument(
        "--model", default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    )
    parser.add_argument("--rows", type=int, default=1000, help="the maximum for each split")
    options = parser.parse_args()

    config = TrainingConfig(epochs=1, batch_size=32)
    corpus = load_corpus(options.data).dropna(subset="label")
    corpus = corpus.sample(frac=1, random_state=0).groupby("split").head(options.rows)
    load_trainable_model(AutoModelForSequenceClassification, options.model, config)  # Download.
    print(f"{options.model} on {select_device()}, {torch.get_num_threads()} threads")
    for name, run in {"Trainer": run_trainer, "ours": run_loop}.items():
        with tempfile.TemporaryDirectory() as directory:
            start, cpu_start = time.perf_counter(), time.process_time()
            f1 = run(options.model, corpus, Path(directory, "model"), config)
            seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        print(f"{name:8}{seconds:7.1f} s{cpu_seconds:7.1f} CPU s, validation weighted F1 {f1:.3f}")


if __name__ == "__main__":
    main()
