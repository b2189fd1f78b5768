package spec

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
)

// These lists stop being read at their limit, since an empty item takes three bytes to send, and up to 72 to hold.
type (
	// Cases is a dataset's.
	Cases []Case
	// Images is the URLs of a case's, or of an output's.
	Images []string
)

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (c *Cases) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return readList(dec, (*[]Case)(c), MaxCases)
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (i *Images) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return readList(dec, (*[]string)(i), MaxImages)
}

func readList[T any](dec *jsontext.Decoder, list *[]T, limit int) error {
	if dec.PeekKind() != '[' {
		return json.UnmarshalDecode(dec, list)
	}
	_, err := dec.ReadToken()
	for *list = []T{}; err == nil && dec.PeekKind() != ']'; {
		if len(*list) == limit {
			return fmt.Errorf("the list is over the limit of %d items", limit)
		}
		var blank T
		*list = append(*list, blank)
		err = json.UnmarshalDecode(dec, &(*list)[len(*list)-1])
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return err
}
