# shellcheck shell=bash disable=SC2154 # tools.sh sets $tools
# lm_eval, in an environment of its own.
install_lm_eval() { tools=$tools/lm-eval python_packages "$@"; }
once lm-eval install_lm_eval 'lm_eval[api]==0.4.13'
export PLATEAU_TEST_LM_EVAL=$tools/lm-eval/python/bin/lm_eval
