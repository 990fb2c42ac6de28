package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/tidwall/gjson"

	"plateau/internal/dialect/benchserving"
	"plateau/internal/dialect/inferencex"
	"plateau/internal/dialect/moecomm"
	"plateau/internal/dialect/perfsanity"
	"plateau/internal/result"
	"plateau/internal/yamlfile"
)

// MaxBytes limits a file. A client's result with the text of every reply in it is large.
const MaxBytes = 1 << 30

// format is a kind of JSON object that holds points.
type format struct {
	recognizes func(object gjson.Result) bool
	read       func(object []byte) ([]result.Point, error)
}

var formats = []format{
	{func(o gjson.Result) bool { return o.Get("format").Exists() && o.Get("points").Exists() }, readResults},
	{func(o gjson.Result) bool { return o.Get("metrics").IsObject() && o.Get("verdict").IsObject() }, readPoint},
	{perfsanity.Recognizes, perfsanity.Read},
	{inferencex.RecognizesRow, inferencex.ReadRow},
	{inferencex.RecognizesOfflineResult, inferencex.ReadOfflineResult},
	{benchserving.RecognizesResult, benchserving.ReadResult},
}

// wrappers are where OpenSearch's replies and perf_data.yaml keep their records.
var wrappers = []string{"hits.hits", "_source", "new_data"}

var errNoResult = errors.New("this is no result: want a run, or what benchmark_serving, InferenceX, perf-sanity or bench_moe_comm.py writes")

var (
	yamlRecords = regexp.MustCompile(`(?m)^[ -]+s_test_case_name:`)
	// pythonNumber finds what Python writes and JSON lacks, and strings so as to pass over them.
	pythonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)
)

// parse reads JSON values, one after another.
func parse(path string, data []byte) (points []result.Point, err error) {
	if text := bytes.TrimSpace(data); len(text) == 0 {
		return nil, fmt.Errorf("%s:1: the file is empty", path)
	} else if text[0] != '{' && text[0] != '[' {
		return parseYAML(path, data)
	} else if moecomm.Recognizes(data) {
		return moecomm.Points(path, data)
	}
	if bytes.Contains(data, []byte("NaN")) || bytes.Contains(data, []byte("Infinity")) {
		data = pythonNumber.ReplaceAllFunc(data, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte("null")
		})
	}
	for values := json.NewDecoder(bytes.NewReader(data)); ; {
		var value json.RawMessage
		err := values.Decode(&value)
		offset := int(values.InputOffset()) - len(value)
		if errors.Is(err, io.EOF) {
			return points, nil
		} else if err == nil {
			points, err = appendPoints(points, gjson.ParseBytes(value))
		} else if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data[offset:], &value)); ok {
			offset, err = offset+int(syntax.Offset)-1, fmt.Errorf("broken JSON: %w", syntax)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, 1+bytes.Count(data[:offset], []byte("\n")), err)
		}
	}
}

func parseYAML(path string, data []byte) ([]result.Point, error) {
	if !yamlRecords.Match(data) {
		return nil, fmt.Errorf("%s:1: %w", path, errNoResult)
	}
	root, err := new(yamlfile.Report).ReadOne(path)
	if err != nil {
		return nil, err
	}
	var records any
	if err = root.Decode(&records); err == nil {
		data, err = json.Marshal(records)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parse(path, data)
}

func appendPoints(points []result.Point, value gjson.Result) (_ []result.Point, err error) {
	if value.IsArray() {
		for i, item := range value.Array() {
			if !item.IsObject() {
				return nil, errNoResult
			}
			if points, err = appendPoints(points, item); err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return points, nil
	}
	for _, f := range formats {
		if f.recognizes(value) {
			more, err := f.read([]byte(value.Raw))
			return append(points, more...), err
		}
	}
	for _, wrapper := range wrappers {
		if inner := value.Get(wrapper); inner.IsArray() || perfsanity.Recognizes(inner) {
			return appendPoints(points, inner)
		}
	}
	return nil, errNoResult
}

func readResults(object []byte) ([]result.Point, error) {
	if n := gjson.GetBytes(object, "format"); n.Int() != result.Format {
		return nil, fmt.Errorf("it has format %.20s, and this plateau reads format %d", n.Raw, result.Format)
	}
	var results result.Results
	err := json.Unmarshal(object, &results)
	for i := range results.Points {
		complete(&results.Points[i])
	}
	return results.Points, err
}

func readPoint(object []byte) ([]result.Point, error) {
	var p result.Point
	err := json.Unmarshal(object, &p)
	complete(&p)
	return []result.Point{p}, err
}

// complete derives what a script that writes our format may leave out.
func complete(p *result.Point) {
	if p.Kind == "" {
		p.Kind = result.KindServing
	}
	if tpot := p.Metrics["mean_tpot_ms"]; tpot > 1e-12 && p.Kind == result.KindServing && p.Metrics["output_throughput_per_user"] == 0 {
		p.Metrics["output_throughput_per_user"] = 1000 / tpot
	}
	if p.Simulated {
		p.Basis = append(p.Basis, result.BasisSimulated)
	}
	p.Qualify()
}
