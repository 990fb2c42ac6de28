package workload

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/tidwall/gjson"

	"plateau/internal/hub"
)

// Where ShareGPT is published.
const (
	shareGPTRepo = "anon8231489123/ShareGPT_Vicuna_unfiltered"
	ShareGPTFile = "ShareGPT_V3_unfiltered_cleaned_split.json"
)

// span is a JSON value in a dataset file. Prompts stay on disk until they are sent.
type span struct {
	offset int64
	size   int
}

// row is what is kept of one object of a dataset.
type row struct {
	line           int
	prompt, answer span
	ids            bool // the prompt is an array of token ids
	input, output  int  // lengths in tokens, where the row states them
	timestampMs    float64
	blocks         []uint64
}

// datasetFile is an index of a file that stays open.
type datasetFile struct {
	file *os.File
	path string
	rows []row
}

// errSkipRow marks an object that its format allows but that cannot be a request.
var errSkipRow = errors.New("row is not used")

var rowReaders = map[string]func(object gjson.Result) (row, error){
	ShareGPT: readConversation, ShareGPTFitted: readConversation,
	TRTLLMCustom: readCustomRow, TRTLLMBench: readBenchRow, Mooncake: readTraceRow,
}

func openDataset(ctx context.Context, dataset, path string) (f *datasetFile, err error) {
	if path == "" {
		if path, err = hub.DatasetFile(ctx, shareGPTRepo, ShareGPTFile); err != nil {
			return nil, fmt.Errorf("get ShareGPT (or give the path of a copy): %w", err)
		}
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: a dataset must be a regular file", path)
	}
	f = &datasetFile{path: path}
	if f.file, err = os.Open(path); err != nil {
		return nil, fmt.Errorf("dataset: %w", err)
	}
	err = scanObjects(f.file, func(object []byte, at position) error {
		r, err := rowReaders[dataset](gjson.Parse(borrow(object)))
		if errors.Is(err, errSkipRow) {
			return nil
		}
		r.line = at.line
		r.prompt.offset += at.offset
		r.answer.offset += at.offset
		f.rows = append(f.rows, r)
		return errors.Join(err, ctx.Err())
	})
	if err != nil {
		f.file.Close()
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	return f, nil
}

// appendSpan appends a value's JSON text as it stands in the file.
func (f *datasetFile) appendSpan(dst []byte, s span) ([]byte, error) {
	end := len(dst)
	dst = slices.Grow(dst, s.size)[:end+s.size]
	if _, err := f.file.ReadAt(dst[end:], s.offset); err != nil {
		return nil, fmt.Errorf("%s changed while it was in use: %w", f.path, err)
	}
	return dst, nil
}

// text reads and unescapes a string.
func (f *datasetFile) text(s span) (string, error) {
	raw, err := f.appendSpan(nil, s)
	return gjson.Parse(borrow(raw)).Str, err
}

func (f *datasetFile) tooShort(usable, wanted int) error {
	return fmt.Errorf("%s: has %d usable rows, but the load needs %d: ask for fewer requests or use a larger dataset", f.path, usable, max(wanted, 1))
}

func spanOf(value gjson.Result) span { return span{int64(value.Index), len(value.Raw)} }

// isText reports whether a value is a string with something in it.
func isText(value gjson.Result) bool { return value.Type == gjson.String && len(value.Raw) > len(`""`) }

// length reads a count of tokens.
func length(object gjson.Result, key string) (int, error) {
	value := object.Get(key)
	if !value.Exists() {
		return 0, fmt.Errorf("%s is missing", key)
	}
	if value.Type != gjson.Number || value.Num < 1 || value.Num > MaxTokens || value.Num != math.Trunc(value.Num) {
		return 0, fmt.Errorf("%s must be a whole number from 1 to %d, not %.40s", key, MaxTokens, value.Raw)
	}
	return int(value.Num), nil
}

// wholeNumbers reads an array of ids.
func wholeNumbers(value gjson.Result, key string, each func(uint64)) (err error) {
	if !value.IsArray() {
		return fmt.Errorf("%s must be a list of whole numbers, not %.40s", key, value.Raw)
	}
	value.ForEach(func(_, id gjson.Result) bool {
		switch {
		case id.Type != gjson.Number || id.Num != math.Trunc(id.Num):
			err = fmt.Errorf("%s must hold whole numbers, not %.40s", key, id.Raw)
		case id.Num < 0:
			each(uint64(id.Int()))
		default:
			each(id.Uint())
		}
		return err == nil
	})
	return err
}
