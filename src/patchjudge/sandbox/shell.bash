# The server inside a sandbox. It evaluates NUL-terminated requests from its input, and ends when that closes,
# as it does when PatchJudge is killed. Each reply stands between two copies of a random mark that comes with the
# request and is in no command's arguments, environment or files. Bash 3.2 must be able to run this.

# Each command gets a pipe of its own, so that children that outlive it cannot write into later replies.
start() { # MARK SECONDS SET-UP COMMAND
    read_timeout=$(($2 + idle_limit))
    before_command
    exec 3< <(supervise "$@")
    job=$! missing=
    copy_output
}

supervise() {
    trap 'kill -9 -- "-$leader"' USR1
    printf %s "$1"
    set -m
    (confine; cd -- "$workdir"; eval "$3"; exec -a bash "$BASH" -c -- "$4") 2>&1 &
    leader=$!
    set +m
    # The trap cuts a wait short.
    while wait "$leader"; status=$?; kill -0 "$leader"; do :; done
    printf '%s%03d' "$1" "$status"
    # Stay while the command's children do, to kill them when the sandbox closes.
    exec >/dev/null
    while kill -0 -- "-$leader"; do sleep 1; done
} </dev/null 2>/dev/null 3<&-

copy_output() {
    cat <&3 2>/dev/null &
    copier=$!
}

halt() { kill -USR1 "$job"; } 2>/dev/null

# Sent after each silence, since a command can kill its output copier or its supervisor. One that has just ended
# by itself has until the next check for its last output to arrive.
check() { # MARK
    kill -0 "$copier" || copy_output
    [ -z "$missing" ] || printf '%s137' "$1"
    kill -0 "$job" || missing=yes
} 2>/dev/null

# The reply is complete. What the command's children write from now on is dropped.
settle() {
    if kill -9 "$copier"; then
        wait "$copier"
        if within_limits; then cat <&3 >/dev/null & fi
    fi
    exec 3<&-
} 2>/dev/null

query() { # MARK SCRIPT
    printf %s "$1"
    (cd -- "$workdir"; eval "$2") </dev/null 2>&1
    printf '%s%03d' "$1" "$?"
}

# The data follows the request, and all of it is read whatever fails.
put() { # MARK SIZE PATH
    printf %s "$1"
    { [ "$2" = 0 ] || head -c "$2"; } | { save "$3"; status=$?; cat >/dev/null; exit "$status"; } 2>&1
    printf '%s%03d' "$1" "$?"
}

save() {
    if [ -e "$1" ] && [ ! -f "$1" ]; then
        echo "it is not a regular file"
        return 1
    fi
    { [ -d "${1%/*}/" ] || mkdir -p -- "${1%/*}"; } && cat >"$1"
}

# With a time-out or a delimiter, bash makes a system call for each byte. This reads the next request in one piece.
sized() { # BYTES, without the NUL
    if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 401)); then
        LC_ALL=C IFS= read -r -N "$1" request && read -r -d '' _ && eval "$request"
    fi
}

# For the set-up script to redefine.
before_command() { :; }
confine() { :; }
clean_up() { :; }
on_exit() { :; }
within_limits() { :; }

finish() {
    trap '' USR1
    # This tells the supervisors. Where this shell leads no group, the end of its namespace kills everything.
    kill -USR1 -- "-$$"
    clean_up
} 2>/dev/null

idle_limit=21600
read_timeout=$idle_limit
trap 'on_exit; finish' EXIT
while LC_ALL=C IFS= read -r -d '' -t "$read_timeout" request; do eval "$request"; done
