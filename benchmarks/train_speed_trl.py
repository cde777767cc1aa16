"""TRL's side of a race. It runs in the peer's environment: a job on standard input, JSON as the last line."""

import json
import resource
import sys
import tempfile
import time
from typing import Any

import torch
from datasets import Dataset  # type: ignore[import-not-found,import-untyped,unused-ignore]
from peft import LoraConfig
from transformers import AutoTokenizer, TrainerCallback
from trl import SFTConfig, SFTTrainer  # type: ignore[import-not-found,attr-defined,unused-ignore]


class Stopwatch(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.times.append(time.perf_counter())


def main() -> None:
    job = json.load(sys.stdin)
    resource.setrlimit(resource.RLIMIT_DATA, (job["memory"], job["memory"]))  # Or the system might kill something else.
    recipe, tokenizer = job["recipe"], AutoTokenizer.from_pretrained(job["model"])
    # Written out as text, a row ends at its end token as ours does, without the template's last line break.
    rows = [
        {
            "prompt": tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False),
            "completion": answer + tokenizer.eos_token,
        }
        for messages, answer in job["rows"]
    ]
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        config = SFTConfig(
            output_dir=folder,
            model_init_kwargs={
                "dtype": torch.bfloat16 if job["bf16"] else torch.float32,
                "attn_implementation": job["attention"],
            },
            use_cpu=True,
            bf16=job["bf16"],
            gradient_checkpointing=False,
            train_sampling_strategy="group_by_length",
            optim="adamw_torch_fused",
            dataloader_pin_memory=False,
            per_device_train_batch_size=job["rows_at_once"],
            gradient_accumulation_steps=job["batch"] // job["rows_at_once"],
            num_train_epochs=recipe["epochs"],
            learning_rate=recipe["learning_rate"],
            warmup_steps=0.1,
            adam_beta2=0.99,
            seed=recipe["seed"],
            logging_strategy="no",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        lora = LoraConfig(r=recipe["lora_rank"], lora_alpha=recipe["lora_alpha"], target_modules="all-linear")
        trainer = SFTTrainer(
            job["model"], config, train_dataset=Dataset.from_list(rows), peft_config=lora, callbacks=[stopwatch]
        )
        trainer.train()
    trainer.model.save_pretrained(job["output"])  # type: ignore[union-attr,operator,unused-ignore]
    print(json.dumps(stopwatch.times))


if __name__ == "__main__":
    main()
