"""A small BERT under transformers' Trainer, with two planted device faults.

Reading finds the class weights. Only a run finds the tensor that a computed name makes.
"""

import torch
from torch import nn
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments


class WeightedTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        bias = getattr(torch, INITIALISER)(2)
        criterion = nn.CrossEntropyLoss(weight=torch.tensor([1.0, 3.0]))
        loss = criterion(outputs.logits + bias, labels)
        return (loss, outputs) if return_outputs else loss


def accuracy(prediction):
    return {"accuracy": float((prediction.predictions.argmax(-1) == prediction.label_ids).mean())}


INITIALISER = "".join(["ze", "ros"])
torch.manual_seed(0)
rows = [{"input_ids": torch.randint(50, (8,)), "labels": torch.tensor(n % 2)} for n in range(32)]
config = BertConfig(
    vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
)
arguments = TrainingArguments(
    "out", num_train_epochs=2, logging_steps=2, eval_strategy="epoch", save_strategy="epoch"
)
trainer = WeightedTrainer(
    BertForSequenceClassification(config),
    arguments,
    train_dataset=rows,
    eval_dataset=rows[:8],
    compute_metrics=accuracy,
)
trainer.train()
print(trainer.evaluate())
trainer.save_model("final")
