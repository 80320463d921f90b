//! Running a process confined, and opening workspace files safely.
