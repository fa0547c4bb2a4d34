// A clip as frame_00000.png, frame_00001.png, ... in a folder.
#pragma once

#include "media/clip.h"

// Lists the frames that we wrote, as sha256sum does. No other file in the folder is ever replaced or removed.
#define FRAMES_LIST ".ltx2_frames.sha256"

typedef struct FramesFolder FramesFolder;

// Refuses a folder that cannot be written, or in which somebody else's frames are in the way of so many of ours.
bool frames_folder_check(const char *path, int64_t frames, Error *error);

// Whatever this returns goes to frames_folder_end(), even if it set the error.
FramesFolder *frames_folder_begin(const char *path, const ClipFormat *format, Error *error);
void frames_folder_add(FramesFolder *folder, int64_t index, const float *rgb, Error *error);
void frames_folder_finish(FramesFolder *folder, Error *error); // writes the list; takes NULL

// Puts the frames in place of our earlier ones or, if the work failed, leaves the folder as it was found. Takes NULL.
void frames_folder_end(FramesFolder *folder, Error *error);

// Whether the path leads to a file that a clip written to the folder could replace or remove.
bool is_frame_in(const char *folder, const char *path);
