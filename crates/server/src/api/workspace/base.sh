# Prints what a repository's changes are measured from: the revision $1, or else where this
# branch's own work begins.
commit() { git rev-parse --quiet --verify --end-of-options "$1^{commit}"; }

git rev-parse --git-dir >/dev/null || exit
if [ "${1:-HEAD}" != HEAD ]; then
  commit "$1" || { echo "there is no commit $1" >&2; exit 1; }
  exit
fi
head=$(commit HEAD) || exec git hash-object -t tree /dev/null
if [ -z "$1" ]; then
  # With everything pushed, the branch as a whole is the change.
  if branch=$(git symbolic-ref --quiet --short HEAD) && pushed=$(commit "origin/$branch"); then
    if [ "$pushed" != "$head" ] || ! git diff --quiet HEAD --; then
      echo "$pushed"
      exit
    fi
  fi
  if trunk=$(commit origin/HEAD); then
    git merge-base HEAD "$trunk" || echo "$trunk"
    exit
  fi
  if trunk=$(commit main || commit master) && git merge-base --is-ancestor "$trunk" HEAD; then
    head=$trunk
  fi
fi
echo "$head"
