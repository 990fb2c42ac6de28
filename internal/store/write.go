package store

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write makes a file appear whole or not at all, replacing any that is there.
func Write(path string, content func(io.Writer) error) error {
	return writeAside(path, 0o666, content, (*renameio.PendingFile).CloseAtomicallyReplace)
}

// WriteBytes is Write for content that is at hand.
func WriteBytes(path string, content []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// ErrDiffers is WriteOnce's refusal.
var ErrDiffers = errors.New("already exists with other content")

// WriteOnce is Write that never replaces a file. Finding the same content there is a success, so any
// number of processes can ask for one file at once, with no lock. It makes the folder if need be.
func WriteOnce(path string, content func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	ours := sha256.New()
	return writeAside(path, 0o666, func(w io.Writer) error { return content(io.MultiWriter(w, ours)) }, func(aside *renameio.PendingFile) error {
		if err := aside.Sync(); err != nil {
			return err
		}
		if err := os.Link(aside.Name(), path); !errors.Is(err, fs.ErrExist) {
			return err
		}
		existing, err := os.Open(path)
		if err != nil {
			return err
		}
		defer existing.Close()
		theirs := sha256.New()
		if _, err := io.Copy(theirs, existing); err != nil || bytes.Equal(theirs.Sum(nil), ours.Sum(nil)) {
			return err
		}
		return ErrDiffers
	})
}

func writeAside(path string, mode fs.FileMode, content func(io.Writer) error, publish func(*renameio.PendingFile) error) (err error) {
	defer func() {
		if inner, ok := errors.AsType[*fs.PathError](err); ok {
			err = inner.Err // it names the temporary file
		}
		if err != nil {
			err = fmt.Errorf("write %s: %w", path, err)
		}
	}()
	aside, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(mode))
	if err != nil {
		return err
	}
	defer aside.Cleanup() //nolint:errcheck // what it leaves is hidden and harmless
	buffered := bufio.NewWriterSize(aside, 256<<10)
	if err := content(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return publish(aside)
}

// WriteJSON is Write for a value, as EncodeJSON spells it.
func WriteJSON(path string, value any) error {
	return Write(path, func(w io.Writer) error { return EncodeJSON(w, value) })
}

// EncodeJSON writes a value as plateau writes all JSON that people may read.
func EncodeJSON(w io.Writer, value any) error {
	if err := jsonv2.MarshalWrite(w, value, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsontext.WithIndent("  ")); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n")
	return err
}

// Deliver writes to a path that a user chose, and makes its folder if need be. A plain file is
// replaced whole; with asLine, or if the path is a link or a device, the content goes through it.
func Deliver(path string, asLine bool, content func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	info, err := os.Lstat(path)
	if err != nil || info.Mode().IsRegular() && !asLine {
		return Write(path, content)
	}
	var text bytes.Buffer
	mode := os.O_TRUNC
	if asLine {
		if mode = os.O_APPEND; info.Size() > 0 {
			text.WriteByte('\n')
		}
	}
	if err := content(&text); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text.Bytes())
	return errors.Join(err, file.Close())
}

// WriteFiles makes new files in a folder. One that is private can be read only by its owner.
func WriteFiles(dir string, files map[string]string, private func(content string) bool) error {
	errs := []error{os.MkdirAll(dir, 0o777)}
	for name, content := range files {
		mode := fs.FileMode(0o666)
		if private(content) {
			mode = 0o600
		}
		path := filepath.Join(dir, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), mode))
	}
	return errors.Join(errs...)
}

// Copy makes a file that does not change with its source, and the folder for it.
func Copy(source, path string, mode fs.FileMode) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	copyAll := func(w io.Writer) error {
		_, err := io.Copy(w, from)
		return err
	}
	return writeAside(path, mode, copyAll, (*renameio.PendingFile).CloseAtomicallyReplace)
}
