#!/bin/bash
# One process per GPU. Not yet run on a real cluster.
# Activate the package's environment first, or set RAUNET_PYTHON to its Python.
# Usage: sbatch scripts/train.slurm --config kits23 --workdir RUN --set data.root=...
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

srun --kill-on-bad-exit=0 "${RAUNET_PYTHON:-python}" -m raunet_jax.train --distributed "$@"
