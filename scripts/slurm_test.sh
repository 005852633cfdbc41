#!/usr/bin/env bash
# Run a sweep on a real Slurm of one node, requeue a job midway, and compare the results with a local run's.
# It installs Debian's slurmctld, slurmd and munge, so run it as root on a disposable machine. The daemons get a
# network of their own with loopback alone, and all their files go in a temporary folder.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ "${1:-}" != inside ]; then
  scripts/setup.sh dev
  command -v slurmctld >/dev/null || apt-get install -y -qq slurmctld slurmd slurm-client munge >/dev/null
  command -v ip >/dev/null || apt-get install -y -qq iproute2 >/dev/null
  exec unshare --net --pid --fork --mount-proc "$0" inside # whatever it starts ends with it
fi

ip link set lo up
ip address add 127.0.0.2/8 dev lo # getaddrinfo wants an address other than 127.0.0.1 before it resolves any
root=$PWD work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work" && cd "$work" && mkdir state spool
export SLURM_CONF=$work/slurm.conf PATH=$root/.venv/bin:$PATH
cat >slurm.conf <<CONF
ClusterName=uat
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES State=UP
CONF
mungekey --create --keyfile munge.key
munged --force --key-file "$work/munge.key" --socket "$work/munge.socket" --pid-file "$work/munge.pid" \
  --log-file "$work/munge.log" --seed-file "$work/munge.seed"
slurmctld && slurmd
timeout 30 sh -c 'until sinfo -h -o %t | grep -qx idle; do sleep 1; done' || { tail slurmctld.log slurmd.log; exit 1; }

sweep=(train -m model.width=48,64 'seed=range(4)' train.steps=30000 report=false progress=false device=cpu)
uat "${sweep[@]}" hydra.sweep.dir=local >/dev/null
uat "${sweep[@]}" executor=slurm workers=2 slurm.memory_gb=2 hydra.sweep.dir=cluster &
timeout 90 sh -c 'until [ "$(ls cluster/*/events* 2>/dev/null | wc -l)" -ge 2 ]; do sleep 0.2; done'
job=$(squeue -h -t R -o %i | head -n 1)
scancel --signal USR2 "$job" # the notice that a job gets before pre-emption or its time limit
timeout 60 sh -c "until scontrol show job $job | grep -q 'Restarts=1'; do sleep 1; done"
sleep 2 && scontrol update "JobId=$job" StartTime=now # Slurm holds a requeued job back for two minutes
wait $!
PYTHONPATH=$root/scripts python -c '
from pathlib import Path
from kill_test import contents
assert len(contents(Path("local"))) == 8 and contents(Path("local")) == contents(Path("cluster"))'
echo "$(sinfo --version): job $job was requeued, and all 8 trials equal the local run's."
