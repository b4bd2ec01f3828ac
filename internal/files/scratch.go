package files

import "os"

// CreateScratch is like [os.CreateTemp], for a file that is used only through the returned handle.
// On Unix the file's name is removed at once, so even a killed program leaves nothing behind.
// End the file with [RemoveScratch].
func CreateScratch(dir, pattern string) (*os.File, error) {
	file, err := os.CreateTemp(dir, pattern)
	if err == nil {
		_ = os.Remove(file.Name()) // fails on Windows, where RemoveScratch does it
	}
	return file, err
}

// RemoveScratch closes and removes a file from [CreateScratch]. It ignores errors, since
// nothing in the file is needed any more.
func RemoveScratch(file *os.File) { _, _ = file.Close(), os.Remove(file.Name()) }
