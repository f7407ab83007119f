#!/usr/bin/env bash
# Sends one load from several nodes, and joins what they measured. Submit it from a folder that all nodes share,
# with tokpace on their PATH. Its arguments are flags of `tokpace serve`, and their amounts are totals:
#   sbatch --nodes 8 slurm.sbatch --base-url http://gpu1:8000 --max-concurrency 80000 --num-prompts 400000
#SBATCH --job-name=tokpace
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=60
set -u
results=$PWD/tokpace-$SLURM_JOB_ID

srun --kill-on-bad-exit --cpus-per-task "$SLURM_CPUS_ON_NODE" \
  tokpace serve --distributed --save-result --result-dir "$results" "$@"
# Also after a rank has failed: the verdict then says what is missing, and is the job's exit status.
tokpace merge "$results" --save-result --result-dir "$results" --result-filename result.json
