# The settings of "Entropy-Based Vocabulary Substitution for Incremental Learning in Multilingual Neural Machine
# Translation".
#
#   hf-ka extend --config tokenization/evs_paper.yaml --model MODEL --old en-de=data/en-de en-fr=data/en-fr \
#       --new en-uk=data/en-uk --output-dir runs/evs
#
# There, the model is a Transformer-Big trained on 8 GPUs in half precision (add --fp16), and all of its training data
# is at hand. With only a sample of the old pairs, the default strategy, guarded, changes fewer old sentences.

# From the paper.
strategy: entropy
sampling_temperature: 5
max_tokens: 4096 # its "batch size", read as tokens
max_steps: 500000
patience: 10
generation_num_beams: 4

# From Vaswani et al. (2017), whose schedule the paper uses.
lr_scheduler_type: inverse_sqrt
warmup_steps: 4000
learning_rate: 4.9e-4 # its peak at width 1,024: (1024 * 4000) ** -0.5
adam_beta1: 0.9
adam_beta2: 0.98
adam_epsilon: 1.0e-9
label_smoothing_factor: 0.1

# Not in the paper.
eval_steps: 5000
init: spelling # new rows that, like the paper's, do not draw on the parallel text
