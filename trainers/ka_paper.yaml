# The settings of "Continually Learning from Existing Models: Knowledge Accumulation for Neural Machine Translation".
#
#   hf-ka accumulate --config trainers/ka_paper.yaml --student A --teacher B C D E \
#       --train data/train --dev data/dev --test data/test --source-lang zh --target-lang en --output-dir runs/ka
#
# There, the student is a Transformer-Base with dropout 0.1 that has converged on its data, and the teachers share its
# 32k vocabulary. The learning rate suits such a model, and is high for most pretrained ones.

# From the paper.
method: ckd
alpha: 0.1
k_a: 1.0
k_b: 1.0
learning_rate: 7.0e-4
adam_beta1: 0.9
adam_beta2: 0.98
max_tokens: 6000 # its "batch size", read as tokens
adapt: false
transfer: token
store: live # whole distributions, where `compact` would keep the top of each

# Eq. 10 as printed gives the first teacher no weight. `printed` does that; docs/method.md says why this does not.
lambda_schedule: decaying

# From Vaswani et al. (2017), whom the paper "mostly" follows.
lr_scheduler_type: inverse_sqrt
warmup_steps: 4000
adam_epsilon: 1.0e-9
label_smoothing_factor: 0.1
generation_num_beams: 4

# Not in the paper.
min_ratio: 0.1
num_train_epochs: 5
guard: false # every stage is kept, so that AQD can be measured; true protects the student
