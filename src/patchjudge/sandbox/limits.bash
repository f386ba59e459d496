# How shell.bash enforces limits. Only a sandbox with a process namespace of its own may be given this, since it
# kills every process that it sees. All but the removal of files works when no process can be started.

limit() { # MEBIBYTES
    # A hard limit that is already lower stays.
    ulimit -c 0
    ulimit -f $(($1 * 1024))
} 2>/dev/null

limit_natively() { # MEBIBYTES PROCESSES
    limit "$1"
    ulimit -d $(($1 * 1024))
    # This bounds the rush between two measurements, for anyone but root. Were it the limit itself, none would see it.
    most_processes=$(($2 + 16))
} 2>/dev/null

before_command() {
    : >"$scratch/.command-started"
} 2>/dev/null

confine() {
    # Out of memory, the kernel kills a command before it kills this shell.
    echo 1000 >/proc/self/oom_score_adj
    [ -z "${most_processes-}" ] || ulimit -u "$most_processes"
} 2>/dev/null

# A container's control group counts the forks that it refused, and the processes that it killed for their memory.
count_refusals() {
    local file name count
    forks=0 kills=0
    for file in /sys/fs/cgroup/{pids.events,pids/pids.events}; do
        [ -r "$file" ] && while read -r name count; do [ "$name" != max ] || forks=$count; done <"$file"
    done
    for file in /sys/fs/cgroup/{memory.events,memory/memory.oom_control}; do
        [ -r "$file" ] && while read -r name count; do [ "$name" != oom_kill ] || kills=$count; done <"$file"
    done
} 2>/dev/null

known_forks=0 known_kills=0

# The status is 1 after a new refusal of a fork, 2 after a new kill, and else 0.
within_limits() {
    count_refusals
    [ "$forks" = "$known_forks" ] || return 1
    [ "$kills" = "$known_kills" ] || return 2
}

report_limits() { # MARK
    within_limits
    printf '%s%s%03d' "$1" "$1" "$?"
}

# Ends the reply to a command that has met a limit.
poll_limits() { # MARK
    within_limits || printf '%s137' "$1"
}

# Bash itself ends when it cannot fork, so it reports the limit as it exits.
on_exit() {
    within_limits || echo "limit reached: $?" >&2
}

kill_commands() { # MARK
    exec 3<&-
    while kill -9 -1; do :; done
    count_refusals
    known_forks=$forks known_kills=$kills
    printf '%s%s000' "$1" "$1"
} 2>/dev/null

remove_large_files() { # FOLDER...
    find "$@" -xdev -type f -size +1024k ! -path "$scratch/capture/*" -cnewer "$scratch/.command-started" -delete
}
