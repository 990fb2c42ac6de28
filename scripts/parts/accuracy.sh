# shellcheck shell=bash disable=SC2154 # tools.sh sets $tools
# lm_eval, in an environment of its own.
once lm-eval python_packages lm-eval 'lm_eval[api]==0.4.13'
export PLATEAU_TEST_LM_EVAL=$tools/lm-eval/bin/lm_eval
