package adaptpool

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
)

// TLSFiles names PEM files. They are read again for each new connection.
type TLSFiles struct {
	// CA holds the authorities to trust. Empty means the system's.
	CA string
	// Cert and Key are for mutual TLS: both or neither.
	Cert, Key string
}

func (f TLSFiles) load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, fmt.Errorf("cannot use the TLS CA: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("the TLS CA %s holds no PEM certificate", f.CA)
		}
	}
	if (f.Cert == "") != (f.Key == "") {
		return nil, errors.New("the TLS Cert and Key must be given together")
	}
	if f.Cert != "" {
		pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, fmt.Errorf("cannot use the TLS Cert %s with the Key %s: %w", f.Cert, f.Key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// reloadingTLS shakes hands with what the files hold now, or last held if they are half replaced.
type reloadingTLS struct {
	credentials.TransportCredentials
	files    TLSFiles
	lastGood atomic.Pointer[tls.Config]
}

func newReloadingTLS(files TLSFiles) (credentials.TransportCredentials, error) {
	config, err := files.load()
	if err != nil {
		return nil, err
	}
	r := &reloadingTLS{TransportCredentials: credentials.NewTLS(config), files: files}
	r.lastGood.Store(config)
	return r, nil
}

func (r *reloadingTLS) ClientHandshake(
	ctx context.Context, authority string, conn net.Conn,
) (net.Conn, credentials.AuthInfo, error) {
	if config, err := r.files.load(); err == nil {
		r.lastGood.Store(config)
	}
	return credentials.NewTLS(r.lastGood.Load()).ClientHandshake(ctx, authority, conn)
}

func (r *reloadingTLS) Clone() credentials.TransportCredentials { return r }
