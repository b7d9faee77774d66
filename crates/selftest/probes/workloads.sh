#!/bin/bash
# Ordinary programs in bash. Standard input names one.

pipeline() { printf '%s\n' b a b c b | sort | uniq -c | sort -rn | head -n 1 | tr -d ' '; }
text_tools() { seq 100 | grep 7 | sed 's/7/x/' | tail -n 2 | paste -s -d ,; }
substitution() { comm -12 <(seq 1 5) <(seq 5 9); }

background_jobs() {
  for n in 1 2 3 4; do echo $((n * n)) & done | sort -n | paste -s -d ,
}

archive() {
  mkdir -p in/deep out && echo packed >in/deep/file
  tar -czf a.tgz in && tar -xzf a.tgz -C out && find out -type f -exec cat {} +
}

named_pipe() {
  mkfifo pipe
  echo piped >pipe &
  cat pipe
}

written_script() {
  # shellcheck disable=SC2016 # The script expands it.
  echo 'echo $((6 * 7))' >script.sh && bash script.sh
}

(
  step=$(sed -n 's/^step=//p')
  folder=$(mktemp -d)
  trap 'rm -r "$folder"' EXIT
  cd "$folder" && "$step"
)
