# shellcheck shell=bash
# The functions that bash's completion scripts call.
export PLATEAU_TEST_COMPLETION=/usr/share/bash-completion/bash_completion
[[ -f $PLATEAU_TEST_COMPLETION ]] || debian "$PLATEAU_TEST_COMPLETION" bash-completion
