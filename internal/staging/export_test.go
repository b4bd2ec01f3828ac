package staging

// LetLockLapse does to the write's lock what an outage of the network does.
func (w *Write) LetLockLapse() { w.lock.Release() }
