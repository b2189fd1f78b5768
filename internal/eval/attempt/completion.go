package attempt

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"
)

// maxCompletionBytes leaves room for a model's reasoning, which some servers send along.
const maxCompletionBytes = 2 << 20

// completion is a reply of either API.
type completion struct {
	Content    content `json:"content"`
	StopReason string  `json:"stop_reason"`
	Choices    []struct {
		Message struct {
			Content content `json:"content"`
			Refusal string  `json:"refusal"`
		} `json:"message"`
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
	// A gateway that has already sent its 200 puts a failure here.
	Error struct {
		Message string `json:"message"`
	} `json:"error"`
}

// content is the text of a message, which is a string or a list of blocks. Only blocks of text count.
type content string

func (c *content) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '[' {
		return json.UnmarshalDecode(dec, (*string)(c))
	}
	var blocks []struct {
		Text string `json:"text"`
	}
	err := json.UnmarshalDecode(dec, &blocks)
	var text strings.Builder
	for _, block := range blocks {
		text.WriteString(block.Text)
	}
	*c = content(text.String())
	return err
}

// readCompletion returns what a model said, if it said all that it meant to. The
// start of a reply may hold an object that is no verdict, such as one that it quotes from the output.
func readCompletion(body []byte) (string, error) {
	var c completion
	if json.Unmarshal(body, &c) != nil {
		return "", errors.New("the reply is not that of the provider's API")
	}
	var refusal string
	if len(c.Choices) > 0 {
		first := c.Choices[0]
		c.Content, c.StopReason, refusal = first.Message.Content, first.FinishReason, first.Message.Refusal
	}
	switch reason := c.StopReason; {
	case c.Error.Message != "" || reason == "error":
		return "", fmt.Errorf("the model failed: %s", cmp.Or(c.Error.Message, "it gave no reason"))
	case refusal != "" || reason == "refusal" || reason == "content_filter":
		return "", fmt.Errorf("the model refused: %s", cmp.Or(refusal, "it stopped with "+reason))
	case reason == "length" || reason == "max_tokens" || reason == "model_context_window_exceeded":
		return "", fmt.Errorf("the model's reply was cut short: it stopped with %s", reason)
	case strings.TrimSpace(string(c.Content)) == "":
		return "", errors.New("the model's reply holds no text")
	}
	return string(c.Content), nil
}
