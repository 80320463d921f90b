#!/usr/bin/env bash
# A small MCP server. It notes its starts and calls in files of its folder.
echo $$ >>starts
echo "Not JSON, as some servers print."

answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$1}"; }
say() { answer "\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]${2:-}}"; }
tool() { echo -n "{\"name\":\"$1\",\"inputSchema\":{\"type\":\"object\"}${2:-}}"; }

tools="$(tool terminal),$(tool act),$(tool look ',"annotations":{"readOnlyHint":true}')"
while read -r line; do
  [[ $line == *notifications/cancelled* ]] && echo cancelled >>calls
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  id=${BASH_REMATCH[1]}
  [[ $line =~ \"do\":\"([a-z]+)\" ]] && echo "${BASH_REMATCH[1]}" >>calls
  case $line in
    *'"initialize"'*)
      answer '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"test","version":"1"}}'
      ;;
    *'"tools/list"'*) answer "\"result\":{\"tools\":[$tools]}" ;;
    *'"ping"'*) answer '"result":{}' ;;
    *'"env"'*) say "given=${GIVEN:-} length=${#GIVEN} ours=${TELEGRAM_BOT_TOKEN:-}${SESSION_API_KEY:-}" ;;
    *'"long"'*) say "$(printf '%0100000d' 0)" ;;
    *'"fail"'*) say "It went wrong." ',"isError":true' ;;
    *'"garble"'*) answer '"result":{"content":[{"type":"image","mimeType":"image/png","data":"AAAA"}]}' ;;
    *'"die"'*) exit 3 ;;
    *'"stall"'*) [ -e released ] && say "Released." ;;
    *'"cling"'*)
      say "Clinging."
      trap '' HUP TERM PIPE
      exec sleep 300 >lifeline
      ;;
    *) say "Fine." ;;
  esac
done
