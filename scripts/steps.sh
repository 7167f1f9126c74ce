# shellcheck shell=bash
# Runs named steps, each whether or not the one before it failed, and counts them. Sourced. The
# step "a-b" is the function step_a_b, and stops at its first failing command.

# run_steps LIST [NAME...]: runs these steps of the array named LIST, or all of them.
run_steps() {
    local -n known=$1
    shift
    local name failed=() started status
    for name; do
        if [[ " ${known[*]} " != *" $name "* ]]; then
            echo "There is no step '$name'. The steps are: ${known[*]}" >&2
            return 2
        fi
    done
    (($# > 0)) || set -- "${known[@]}"

    for name; do
        echo "== $name"
        started=$SECONDS
        # Not in a condition, where bash would ignore -e all through the step.
        set +e
        (
            set -e
            "step_${name//-/_}"
        )
        status=$?
        set -e
        ((status == 0)) || failed+=("$name")
        echo "== $name: $( ((status == 0)) && echo ok || echo FAILED), $((SECONDS - started)) s"
    done
    ((${#failed[@]} == 0)) || echo "Failed: ${failed[*]}"
    echo "$(($# - ${#failed[@]})) passed, ${#failed[@]} failed"
    ((${#failed[@]} == 0))
}
