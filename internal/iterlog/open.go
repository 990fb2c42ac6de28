package iterlog

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"golang.org/x/text/encoding/unicode"
)

// Endings are those that compression adds to a log's name.
var Endings = []string{".gz", ".zst", ".bz2", ".xz"}

// Open opens a log, plain or compressed.
func Open(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := decode(bufio.NewReader(file))
	if err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return struct {
		io.Reader
		io.Closer
	}{text, file}, nil
}

func decode(file *bufio.Reader) (io.Reader, error) {
	start, _ := file.Peek(6) // a shorter file is not compressed, and any other error comes again
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return gzip.NewReader(file)
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		return zstd.NewReader(file, zstd.WithDecoderConcurrency(1)) // which starts nothing that needs closing
	case bytes.HasPrefix(start, []byte("BZh")):
		return bzip2.NewReader(file), nil
	case bytes.HasPrefix(start, []byte("\xfd7zXZ\x00")):
		return xz.NewReader(file)
	case bytes.HasPrefix(start, []byte("\xff\xfe")): // as PowerShell saves a command's output
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(file), nil
	}
	return file, nil
}
