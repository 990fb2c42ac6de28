package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"time"
)

// selfSigned makes a certificate for loopback, and writes it where clients can be told to trust it.
func selfSigned(path string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	return config, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644)
}

// beneathTLS is a connection as the TLS layer sees it. While the pacer writes, records are only
// collected, because the pacer must not block.
type beneathTLS struct {
	*conn
	collecting bool
	sealed     []byte
}

func (b *beneathTLS) Read(p []byte) (int, error) { return b.readStamped(p) }

func (b *beneathTLS) Write(p []byte) (int, error) {
	if !b.collecting {
		return b.TCPConn.Write(p)
	}
	b.sealed = append(b.sealed, p...)
	return len(p), nil
}

// trySeal is tryWrite under TLS. It takes none of p until all of its records have left.
func (b *beneathTLS) trySeal(p []byte) (int, error) {
	if len(b.sealed) == 0 {
		b.collecting = true
		_, err := b.secure.Write(p)
		if b.collecting = false; err != nil {
			return 0, err
		}
	}
	n, err := b.writeNow(b.sealed)
	if b.sealed = b.sealed[:copy(b.sealed, b.sealed[n:])]; len(b.sealed) > 0 {
		return 0, err
	}
	return len(p), err
}
