package cli

import (
	"errors"
	"strings"

	"plateau/internal/result"
)

// stageFlag is a CI stage, with a hyphen or an underscore.
type stageFlag string

func (s *stageFlag) Set(text string) error {
	if *s = stageFlag(strings.ReplaceAll(strings.ToLower(text), "-", "_")); !s.preMerge() && *s != result.PostMerge {
		return errors.New("want pre-merge or post-merge")
	}
	return nil
}

func (s *stageFlag) String() string { return string(*s) }

func (*stageFlag) Type() string { return "stage" }

func (s *stageFlag) preMerge() bool { return *s == result.PreMerge }
