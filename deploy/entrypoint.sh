#!/bin/sh
# The container's entry. It starts in the model folder, and SageMaker's only argument is `serve`.
# Flags that are given come last, and so replace the ones here.
set -eu

find_config() {
    for file in ct2serve.yaml conf.json; do
        if [ -f "$file" ]; then
            echo "$file"
            return
        fi
    done
    set --
    for file in *.yaml *.yml; do
        if [ -f "$file" ]; then set -- "$@" "$file"; fi
    done
    if [ $# -eq 1 ]; then
        echo "$1"
    elif [ -z "$(ls)" ]; then
        echo default
    else
        echo "Error: $PWD needs one YAML file. Name it ct2serve.yaml, or set CT2SERVE_CONFIG." >&2
        exit 1
    fi
}

command=${1:-serve}
if [ $# -gt 0 ]; then shift; fi

names_config=false
for argument in "$@"; do
    case $argument in -c* | --config* | -m | --model_config* | -h | --help) names_config=true ;; esac
done
case $names_config,$command in false,serve | false,ray | false,check | false,bench)
    config=${CT2SERVE_CONFIG:-$(find_config)}
    set -- --config "$config" "$@"
    ;;
esac
case $command in serve | ray)
    set -- --host 0.0.0.0 --port "${SAGEMAKER_BIND_TO_PORT:-8080}" "$@"
    ;;
esac
# As process 1 itself, so that it gets SIGTERM and drains.
exec ct2serve "$command" "$@"
