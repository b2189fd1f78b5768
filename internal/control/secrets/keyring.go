package secrets

import (
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/crypto/chacha20poly1305"
)

// keyFileFormat is the version of the tier key file, and of what its keys seal.
const keyFileFormat = 1

// Keys maps the ids of tier keys to the keys.
type Keys map[string][]byte

type keyFile struct {
	Format int  `json:"corbel_tier_keys"`
	Keys   Keys `json:"keys"`
}

// Keyring is a voter's file of tier keys. Keys are only ever added, so the
// latest copy opens every earlier backup. It is safe for concurrent use.
type Keyring struct {
	path string
	mu   sync.Mutex
	keys Keys
}

// OpenKeyring reads a file of keys, which need not exist yet.
func OpenKeyring(path string) (*Keyring, error) {
	file := keyFile{Format: keyFileFormat}
	data, err := os.ReadFile(path)
	if err == nil {
		file.Format = 0
		if err := json.Unmarshal(data, &file); file.Format > keyFileFormat {
			return nil, fmt.Errorf("%s has format %d, and this release reads format %d: run a newer release", path, file.Format, keyFileFormat)
		} else if err != nil || file.Format != keyFileFormat {
			return nil, damagedKeys(path)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &Keyring{path: path, keys: file.Keys}, nil
}

// Keys returns every key. The caller must not change them.
func (k *Keyring) Keys() Keys {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys
}

// Add saves the keys that it does not have yet.
func (k *Keyring) Add(keys Keys) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	merged := make(Keys)
	maps.Copy(merged, keys)
	if maps.Copy(merged, k.keys); len(merged) == len(k.keys) {
		return nil
	}
	data, err := json.Marshal(keyFile{keyFileFormat, merged}, json.Deterministic(true))
	if err == nil {
		err = renameio.WriteFile(k.path, append(data, '\n'), 0o600)
	}
	if err == nil {
		k.keys = merged
	}
	return err
}

func (k *Keyring) generate() (id string, _ error) {
	id, key := strings.ToLower(rand.Text()[:12]), make([]byte, chacha20poly1305.KeySize)
	_, _ = rand.Read(key) // never fails
	return id, k.Add(Keys{id: key})
}

// A sealed value is the key's id, a colon, a nonce, and XChaCha20-Poly1305 of
// the secret, bound to the key that it is stored under.

var errNoKey = errors.New("the tier key is missing")

func (k *Keyring) seal(id, storedAs string, plain []byte) (string, error) {
	aead, err := chacha20poly1305.NewX(k.Keys()[id])
	if err != nil {
		return "", fmt.Errorf("%w: %s", errNoKey, id)
	}
	nonce := make([]byte, aead.NonceSize())
	_, _ = rand.Read(nonce) // never fails
	return id + ":" + string(aead.Seal(nonce, nonce, plain, []byte(storedAs))), nil
}

func (k *Keyring) open(storedAs, sealed string) ([]byte, error) {
	id, box, _ := strings.Cut(sealed, ":")
	aead, err := chacha20poly1305.NewX(k.Keys()[id])
	if err != nil || len(box) < aead.NonceSize() {
		return nil, fmt.Errorf("%w: %.20s", errNoKey, id)
	}
	plain, err := aead.Open(nil, []byte(box[:aead.NonceSize()]), []byte(box[aead.NonceSize():]), []byte(storedAs))
	if err != nil {
		return nil, fmt.Errorf("the tier key %s does not open a secret: %w", id, err)
	}
	return plain, nil
}
