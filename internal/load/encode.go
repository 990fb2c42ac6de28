package load

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"sync"

	"plateau/internal/openai"
	"plateau/internal/workload"
)

// numberRoom is the space in front of a body for the header lines that vary, less the id's prefix.
const numberRoom = 96

// requestEncoder renders whole HTTP requests, so that each takes one write.
type requestEncoder struct {
	head     []byte // the request line and the headers that never change
	idPrefix string
	body     *openai.Encoder
	prompts  workload.Prompts
	buffers  sync.Pool
}

// message is a rendered request.
type message struct {
	bytes  []byte
	buffer []byte
}

func newRequestEncoder(cfg Config) (*requestEncoder, error) {
	body, err := openai.NewEncoder(cfg.Format)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"plateau"}, "Accept": {"*/*"}}
	maps.Copy(header, cfg.Target.Header)
	var head bytes.Buffer
	fmt.Fprintf(&head, "POST %s HTTP/1.1\r\n", cfg.Target.URL.RequestURI())
	header.Set("Host", cmp.Or(header.Get("Host"), cfg.Target.URL.Host))
	if err := header.Write(&head); err != nil {
		return nil, err
	}
	e := &requestEncoder{head: head.Bytes(), idPrefix: cfg.Target.RequestIDPrefix, body: body, prompts: cfg.Prompts}
	e.buffers.New = func() any { return &message{buffer: make([]byte, 0, len(e.head)+len(e.idPrefix)+numberRoom)} }
	return e, nil
}

// encode renders a request. The body comes first, since the header states its length.
func (e *requestEncoder) encode(request workload.Request) (*message, error) {
	m := e.buffers.Get().(*message)
	room := len(e.head) + len(e.idPrefix) + numberRoom
	buffer, err := e.prompts.AppendPrompt(e.body.AppendOpening(m.buffer[:room], request.Index), request)
	if err != nil {
		return nil, err
	}
	m.buffer = e.body.AppendClosing(buffer, request.OutputTokens)

	head := m.buffer[:copy(m.buffer, e.head)]
	if e.idPrefix != "" {
		head = fmt.Appendf(head, "X-Request-Id: %s%d\r\n", e.idPrefix, request.Index)
	}
	head = append(strconv.AppendInt(append(head, "Content-Length: "...), int64(len(m.buffer)-room), 10), "\r\n\r\n"...)
	m.bytes = m.buffer[room-len(head):]
	copy(m.bytes, head)
	return m, nil
}

func (e *requestEncoder) release(m *message) { e.buffers.Put(m) }
