package summary

import (
	"encoding/xml"
	"io"
	"math"
	"strings"

	"plateau/internal/gate"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Seconds  float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitOutcome `xml:"failure"`
	Error   *junitOutcome `xml:"error"`
	Skipped *junitOutcome `xml:"skipped"`
	Output  string        `xml:"system-out"`
}

type junitOutcome struct {
	Type    gate.Verdict `xml:"type,attr"`
	Message string       `xml:"message,attr"`
	Detail  string       `xml:",chardata"`
}

// JUnit books what could not be measured as an error, and a waived failure as skipped.
func JUnit(w io.Writer, tests []Test) error {
	suite := junitSuite{Name: "plateau", Tests: len(tests)}
	for _, t := range tests {
		var table strings.Builder
		Text(&table, t)
		c := junitCase{Class: suite.Name, Name: t.Name, Seconds: t.Seconds, Output: table.String()}
		outcome := &junitOutcome{t.Verdict, strings.Join(append([]string{string(t.Verdict)}, t.Notes...), ": "), c.Output}
		switch {
		case t.Fails && (t.Verdict == Failed || t.Verdict == gate.Invalid || t.Verdict == NotRun):
			c.Error, suite.Errors = outcome, suite.Errors+1
		case t.Fails:
			c.Failure, suite.Failures = outcome, suite.Failures+1
		case t.Verdict == Skipped || Fails(t.Verdict, false):
			c.Skipped, suite.Skipped = outcome, suite.Skipped+1
		}
		suite.Cases, suite.Seconds = append(suite.Cases, c), math.Round(1000*(suite.Seconds+t.Seconds))/1000
	}
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	}
	return err
}
