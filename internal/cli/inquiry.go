package cli

// inquiryCommands look into decisions, and change nothing.
type inquiryCommands struct{}
