package measure

import "plateau/internal/result"

// Setting is what the supervisor knows of a server that it started. It is empty for any other.
type Setting struct {
	Labels     map[string]string
	Deployment *result.Deployment
	Origin     result.Origin
	// Logs has one entry for each worker.
	Logs []WorkerLog
}

// WorkerLog is the file that a worker's output is appended to, in whole lines, as it arrives.
type WorkerLog struct{ Name, Role, Path string }
