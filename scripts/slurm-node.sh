#!/usr/bin/env bash
# A Slurm cluster of this one machine, for trying --slurm. For a throwaway Debian machine, as root:
#
#   apt-get install slurm-wlm munge
#   eval "$(scripts/slurm-node.sh start)"
#   scripts/slurm-node.sh stop
#
# All its files are in one folder, and /etc/slurm is left alone.
set -euo pipefail
folder=${TMPDIR:-/tmp}/unskew-slurm
export SLURM_CONF=$folder/slurm.conf

if [ "${1:-}" = stop ]; then
    for file in "$folder"/*.pid; do kill "$(cat "$file")" || true; done
    sleep 2  # they save their state as they go
    rm -rf "$folder"
    exit
elif [ "${1:-}" != start ]; then
    echo "Usage: $0 start|stop" >&2
    exit 2
fi

mkdir -m 755 "$folder" "$folder/state" "$folder/spool"
mungekey --keyfile "$folder/munge.key"
munged --force --key-file "$folder/munge.key" --socket "$folder/munge.socket" --pid-file "$folder/munged.pid" \
    --log-file "$folder/munged.log" --seed-file "$folder/munged.seed" >&2

# No cgroups, so that it runs in a container. Its daemons listen on loopback alone.
cat > "$SLURM_CONF" <<EOF
ClusterName=unskew
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$folder/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=1
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(getconf _NPROCESSORS_ONLN)
PartitionName=main Nodes=localhost Default=YES State=UP
EOF
slurmctld >&2
slurmd -N localhost >&2

for _ in $(seq 30); do
    if sinfo --noheader --format=%T | grep -qx idle; then
        printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"
        exit
    fi
    sleep 1
done
echo "The node did not come up. See the logs in $folder." >&2
exit 1
