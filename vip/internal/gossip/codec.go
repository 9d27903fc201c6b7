package gossip

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/crypto/chacha20poly1305"

	"holdfast.dev/holdfast/vip/internal/election"
)

// A sealed message is
//
//	'H' | wire version | 4 bytes of the cluster name's hash | 24-byte nonce | CBOR under XChaCha20-Poly1305
//
// The long random nonce puts no limit on the messages per key, which AES-GCM would reach in weeks.
// The version changes only for a format that the previous release cannot read; optional fields do not.
const (
	magic       = 'H'
	wireVersion = 1
	headerSize  = 6
	nonceEnd    = headerSize + chacha20poly1305.NonceSizeX

	// MaxDatagram fits the smallest IPv6 MTU with room for tunnels, so nothing depends on IP fragmentation.
	MaxDatagram = 1200
	// maxStream has room for the largest config.
	maxStream = 8 << 20
)

// Drop is why a message was refused.
type Drop string

// The causes of a drop.
const (
	Forged        Drop = "forged" // or sealed with a key that this node lacks
	FutureVersion Drop = "future-version"
	Malformed     Drop = "malformed"
	Misdirected   Drop = "misdirected"
	OtherCluster  Drop = "other-cluster"
	Oversized     Drop = "oversized"
	Replayed      Drop = "replayed"
)

// Drops lists every cause.
var Drops = [...]Drop{Forged, FutureVersion, Malformed, Misdirected, OtherCluster, Oversized, Replayed}

type codec struct {
	header [headerSize]byte
	// ciphers has the one for sending first.
	ciphers []cipher.AEAD
}

func newCodec(cluster string, keys [][]byte) (*codec, error) {
	c := &codec{header: [headerSize]byte{magic, wireVersion}}
	tag := sha256.Sum256([]byte(cluster))
	copy(c.header[2:], tag[:])
	for _, key := range keys {
		// memberlist uses the key itself, with another cipher.
		derived, err := hkdf.Key(sha256.New, key, nil, "holdfast messages "+cluster, chacha20poly1305.KeySize)
		if err != nil {
			return nil, fmt.Errorf("derive key: %w", err)
		}
		aead, err := chacha20poly1305.NewX(derived)
		if err != nil {
			return nil, fmt.Errorf("derive key: %w", err)
		}
		c.ciphers = append(c.ciphers, aead)
	}
	return c, nil
}

func (c *codec) seal(msg *election.Message) ([]byte, error) {
	plain, err := cbor.Marshal(msg)
	if err != nil {
		return nil, fmt.Errorf("encode message: %w", err)
	}
	return c.sealBytes(plain), nil
}

func (c *codec) sealBytes(plain []byte) []byte {
	sealed := make([]byte, nonceEnd, nonceEnd+len(plain)+chacha20poly1305.Overhead)
	copy(sealed, c.header[:])
	rand.Read(sealed[headerSize:])
	return c.ciphers[0].Seal(sealed, sealed[headerSize:], plain, c.header[:])
}

// open returns either a message or why there is none.
func (c *codec) open(sealed []byte, limit int) (*election.Message, Drop) {
	switch {
	case len(sealed) > limit:
		return nil, Oversized
	case len(sealed) < 2 || sealed[0] != magic:
		return nil, Malformed
	case sealed[1] > wireVersion:
		return nil, FutureVersion
	case len(sealed) < nonceEnd || sealed[1] != wireVersion:
		return nil, Malformed
	case [headerSize]byte(sealed) != c.header:
		return nil, OtherCluster
	}
	for _, aead := range c.ciphers {
		plain, err := aead.Open(nil, sealed[headerSize:nonceEnd], sealed[nonceEnd:], c.header[:])
		if err != nil {
			continue
		}
		var msg election.Message
		if cbor.Unmarshal(plain, &msg) != nil {
			return nil, Malformed
		}
		return &msg, ""
	}
	return nil, Forged
}
