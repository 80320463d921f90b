# Starts a shell that outlives this command, and prints the folder through which it is reached.
# $1 is the folder to start in, and $2 the mark of a report.
#
# Lines in the pipe `control` steer it. Its output appears as the files out.0, out.1 and so on:
# each is announced in `bell`, and the next follows a line in `ack`.
cd -- "${1:-.}" || exit
start=$PWD mark=$2
home=$(mktemp -d "${TMPDIR:-/tmp}/smolpaws-shell.XXXXXXXX") && cd -P -- "$home" || exit
home=$PWD
mkfifo control orders out bell ack || exit
exec 3<>control 4<>orders 5<>out 6<>bell 7<>ack

shell() {
  set +m
  trap : INT
  # File 197 takes reports, and marks all that the shell starts.
  (
    echo "$BASHPID" >pid
    cd -- "$start" && __home=$home TERM=dumb NO_COLOR=1 PAGER=cat GIT_PAGER=cat GIT_EDITOR=true \
      GIT_TERMINAL_PROMPT=0 PYTHONUNBUFFERED=1 exec bash --noprofile --norc --noediting -i
  ) <&4 >&5 2>&5 197>&5 3>&- 4>&- 5>&- 6>&- 7>&-
  printf '\0%s=%s\0' "$mark" "$?" >&5
}

pump() {
  for ((number = 0; ; number++)); do
    dd bs=64K count=1 <&5 >part || return
    for ((more = 0; more < 31; more++)); do
      read -rt 0 <&5 || break
      dd bs=64K count=1 <&5 >>part
    done
    mv part "out.$number" && echo >&6 && read -r <&7 || return
  done
}

children() { cat "/proc/$1/task/"*/children; }

kill_tree() {
  local below
  below=$(children "$1")
  kill -KILL "$1"
  for child in $below; do kill_tree "$child"; done
}

supervise() {
  # Each gets a process group of its own.
  set -m
  shell &
  group=$!
  pump &
  pump=$!
  # Whoever waits for output says so each minute. After a long silence nobody is left.
  while read -rt 1800 verb name <&3 && [ "$verb" != end ]; do
    case $verb in
      order)
        [ -s pid ] && earlier=" $(children "$(<pid)") "
        rm -f in && mkfifo in && exec 8<>in
        cat "$name" >&4
        rm -f "$name"
        ;;
      keys)
        exec 8<>in
        timeout 5 cat "$name" >&8
        rm -f "$name"
        ;;
      close) exec 8>&- ;;
      interrupt) kill -INT -- "-$group" ;;
      abort) kill -USR1 "$(<pid)" && kill -INT -- "-$group" ;;
      kill)
        for job in $(children "$(<pid)"); do
          [[ $earlier == *" $job "* ]] || kill_tree "$job"
        done
        ;;
    esac
  done
  kill -KILL -- "-$group" "-$pump"
  for process in /proc/[0-9]*; do
    [ "$process/fd/197" -ef out ] && kill -KILL "${process#/proc/}"
  done
  rm -rf -- "$home"
}

# Without job control, a background job and all that it starts would ignore Ctrl-C.
set -m
supervise </dev/null >/dev/null 2>&1 &
printf %s "$home"
