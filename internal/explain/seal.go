package explain

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"sync"
)

// sealer has a key that only this process knows.
var sealer = sync.OnceValue(func() cipher.AEAD {
	key := make([]byte, 32)
	rand.Read(key)
	block, _ := aes.NewCipher(key)                 // fails only for a key of another size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // or for another cipher
	return aead
})

// Seal hides a place in a listing from the caller, who may not know of what is there.
func Seal(place string) []byte { return sealer().Seal(nil, nil, []byte(place), nil) }

// Unseal undoes Seal, on the node that did it.
func Unseal(sealed []byte) (string, error) {
	place, err := sealer().Open(nil, nil, sealed, nil)
	if err != nil {
		return "", errUnpinned
	}
	return string(place), nil
}
