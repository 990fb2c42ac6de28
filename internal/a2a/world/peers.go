package world

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// Connect makes a TCP connection between each pair of members, and returns this one's by peer.
func (m *Member) Connect() (_ []*net.TCPConn, err error) {
	listener, port, err := listen(m.AcrossNodes())
	if err == nil {
		defer listener.Close()
	}
	if err := m.Agree(err); err != nil {
		return nil, err
	}
	conns, arrived := make([]*net.TCPConn, m.Size()), make(chan error, m.Size())
	go admit(listener, m.token, func(conn net.Conn) {
		var peer uint32
		err := binary.Read(conn, binary.LittleEndian, &peer)
		if err == nil {
			conns[peer] = conn.(*net.TCPConn)
		}
		arrived <- err
	})
	for peer, port := range Share(m, port)[:m.Index] {
		var conn net.Conn
		if conn, err = knock("tcp", address(m.Hosts[m.Index], m.Hosts[peer], port), m.token); err == nil {
			conns[peer], err = conn.(*net.TCPConn), binary.Write(conn, binary.LittleEndian, uint32(m.Index))
		}
		if err != nil {
			break
		}
	}
	if err := m.Agree(err); err != nil {
		return nil, err
	}
	for range m.Size() - 1 - m.Index {
		err = errors.Join(err, <-arrived)
	}
	return conns, m.Agree(err)
}

// ShareDescriptor gives each member, all on one node, the open file of every member in turn. The
// descriptor is closed when use returns.
func (m *Member) ShareDescriptor(own int, use func(peer, descriptor int) error) error {
	name := "plateau-" + rand.Text()
	if runtime.GOOS == "linux" {
		name = "@" + name // such a socket leaves no file
	} else {
		name = filepath.Join(os.TempDir(), name)
	}
	listener, err := net.Listen("unix", name)
	if err == nil {
		defer listener.Close()
		go admit(listener, m.token, func(conn net.Conn) {
			defer conn.Close()
			_, _, _ = conn.(*net.UnixConn).WriteMsgUnix([]byte{0}, unix.UnixRights(own), nil) // the taker reports it
		})
	}
	for peer, name := range Share(m, name) {
		if err != nil {
			break
		}
		var descriptor int
		if descriptor, err = m.fetch(name); err != nil {
			err = fmt.Errorf("take the memory of rank %d: %w", peer, err)
		} else {
			err = errors.Join(use(peer, descriptor), unix.Close(descriptor))
		}
	}
	return m.Agree(err)
}

func (m *Member) fetch(socket string) (int, error) {
	conn, err := knock("unix", socket, m.token)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := conn.(*net.UnixConn).ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if len(messages) == 0 {
		return 0, errors.Join(errors.New("no descriptor came"), err)
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return descriptors[0], nil
}
