package tokenizer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"plateau/internal/hub"
)

const (
	tokenizerFile = "tokenizer.json"
	configFile    = "tokenizer_config.json"
	templateFile  = "chat_template.jinja"
)

// Load reads the tokenizer of a model. The name is a folder, the path of a tokenizer.json, or else
// a model on the Hugging Face Hub, which is asked only for files that its cache lacks.
func Load(ctx context.Context, name string) (*Tokenizer, error) {
	path, findSibling, err := locate(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("tokenizer %s: %w", name, err)
	}
	source, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("tokenizer %s: %w", name, err)
	}
	defer source.Close()

	// The chat files are fetched even if unused, so that one Load prepares a cache for offline runs.
	var config, template optionalFile
	var fetches sync.WaitGroup
	fetches.Go(func() { config = readOptional(findSibling(configFile)) })
	fetches.Go(func() { template = readOptional(findSibling(templateFile)) })
	t, err := parse(source)
	fetches.Wait()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t.chat = sync.OnceValues(func() (*chatTemplate, error) { return newChatTemplate(config, template) })
	return t, nil
}

// locate returns the path of a tokenizer.json and a way to find the files that go with it.
func locate(ctx context.Context, name string) (path string, findSibling func(string) (string, error), err error) {
	info, err := os.Stat(name)
	if err == nil {
		if path = name; info.IsDir() {
			path = filepath.Join(name, tokenizerFile)
		}
		return path, func(file string) (string, error) { return filepath.Join(filepath.Dir(path), file), nil }, nil
	}
	if !hub.IsRepoName(name) || filepath.Base(name) == tokenizerFile {
		return "", nil, err
	}
	if path, err = hub.ModelFile(ctx, name, tokenizerFile); err != nil {
		return "", nil, fmt.Errorf("not a local path; %w", err)
	}
	return path, func(file string) (string, error) { return hub.OptionalModelFile(ctx, name, file) }, nil
}

// optionalFile is a file that only Chat needs, so trouble with it does not fail Load.
type optionalFile struct {
	content []byte // nil if the file is absent
	err     error  // why it could not be read, if it may exist
}

func readOptional(path string, err error) optionalFile {
	var content []byte
	if err == nil {
		content, err = os.ReadFile(path)
	}
	if errors.Is(err, hub.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return optionalFile{}
	}
	return optionalFile{content, err}
}
