# Arguments: the base commit (or nothing) and a folder to work in. Status 64 means that the task is at fault.
set -e -o pipefail
base=$1 work=$2 top=$(pwd -P)
unset "${!GIT_@}"
export LC_ALL=C GIT_NO_REPLACE_OBJECTS=1

refuse() {
    echo "$1"
    exit 64
}

# Build tools read the version from tags, so those of the past stay.
trim_refs() {
    local head branch
    head=$(git rev-parse --verify HEAD)
    branch=$(git symbolic-ref -q HEAD || true)
    git for-each-ref --merged HEAD --format='%(objectname) %(refname)' refs/tags >"$work/refs"
    if [ -n "$branch" ]; then echo "$head $branch" >>"$work/refs"; fi
    # Listing what stays also covers reflogs, stashes, FETCH_HEAD, other work trees and whatever Git adds next.
    find "$GIT_DIR/" -mindepth 1 -maxdepth 1 ! -name HEAD ! -name config ! -name index ! -name 'sharedindex.*' \
        ! -name objects ! -name shallow ! -name modules ! -name info ! -name hooks -exec rm -rf {} +
    rm -f "$GIT_DIR/info/refs" "$GIT_DIR/info/grafts"
    mkdir -p "$GIT_DIR/refs/heads" "$GIT_DIR/refs/tags"
    sort -k 2 "$work/refs" >"$GIT_DIR/packed-refs"
}

only_the_past() {
    git cat-file --batch-all-objects --batch-check='%(objectname)' | comm -23 - "$work/past" >"$work/future" &&
        [ ! -s "$work/future" ] && [ ! -s "$GIT_DIR/objects/info/alternates" ]
}

trim_objects() {
    git rev-list --objects --all --indexed-objects --missing=allow-any | cut -d ' ' -f 1 >"$work/order"
    sort -u "$work/order" >"$work/past"
    if only_the_past; then return; fi
    mkdir -p "$GIT_DIR/past/pack" "$GIT_DIR/past/info"
    # Existing deltas are copied. Looking for new ones would take most of the time.
    git -c pack.compression=1 pack-objects -q --window=0 --delta-base-offset "$GIT_DIR/past/pack/pack" \
        <"$work/order" >/dev/null
    rm -rf "$GIT_DIR/objects"
    mv "$GIT_DIR/past" "$GIT_DIR/objects"
    only_the_past || { echo "objects of later commits remain in $GIT_DIR"; exit 1; }
}

trim() {
    export GIT_DIR=$1
    case $(cd "$GIT_DIR" && cd "$(git --git-dir=. rev-parse --git-common-dir)" && pwd -P) in
        "$top"/*) ;;
        *) refuse "$GIT_DIR shares its history with a repository outside $top, so later commits cannot be removed" ;;
    esac
    trim_refs
    trim_objects
}

if [ ! -e .git ] && [ -z "$base" ]; then exit; fi
[ -d .git ] || refuse "$top/.git is not a folder, so later commits cannot be removed"
GIT_DIR=.git git cat-file -e "${base:-HEAD}^{commit}" 2>/dev/null ||
    refuse "the base commit ${base:-HEAD} is not in $top; check the task's base_commit"
mkdir -p "$work"
trim "$top/.git"
if [ -d .git/modules ]; then
    find "$top/.git/modules" \( -name objects -type d -prune -print0 \) -o \( -name refs -o -name logs \) -prune |
        while IFS= read -r -d '' objects; do
            if [ -f "${objects%/*}/HEAD" ]; then trim "${objects%/*}"; fi
        done
fi
rm -rf "$work"
