# Usage: run VERSION... [-- COMMAND...]
# Runs the new tests, or the command, on each version of the code, and leaves the repository at the base.
here=$(cd "$(dirname "$0")" && pwd)
cd "$here/.." || exit

use() {
    local path
    while IFS= read -r -d '' path; do
        local name=${path##*/}
        rm -f -- "$path" "$(dirname "$path")/__pycache__/${name%.py}".*
    done <"$here/versions/$1.paths"
    if [ -d "$here/versions/$1" ]; then cp -RP "$here/versions/$1/." .; fi
}

versions=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do versions+=("$1"); shift; done
shift
mkdir -p "$here/logs"
for version in "${versions[@]}"; do
    if [ ! -f "$here/versions/$version.paths" ]; then echo "There is no version $version."; continue; fi
    echo "##### $version"
    use base
    use "$version"
    if [ $# -gt 0 ]; then "$@"; continue; fi
    bash "$here/tests" >"$here/logs/$version" 2>&1
    echo "Exit status $?"
    # The failures in brief, without what the tests printed.
    sed 's/\x1b\[[0-9;]*m//g' "$here/logs/$version" | awk '
        /[0-9] (passed|failed)|^Ran [0-9]/ { summary = $0 }
        /^_+ [^_ ].* _+$|^ [^ ]+\.py:test|^(FAIL|ERROR): / { hidden = 0; if (!passes) print substr($0, 1, 200) }
        /^-+ Captured / { hidden = 1 }
        /^=+ PASSES / { passes = 1 }
        /^[>E]  +[^ ]|^[A-Za-z_.]*(Error|Exception)/ {
            if (!hidden && !passes && ++lines < 60) print substr($0, 1, 200)
        }
        END { print summary }'
done
use base
