// The writers that clip.c gives its frames to, each from the file of its name.
#pragma once

#include "media/clip.h"
#include "media/image.h"
#include "media/output_file.h"
#include "runtime/tensor.h"

// ---- H.264 and AAC in an MP4, through FFmpeg's libraries. A build without them refuses in mp4_check(). See mp4.c.

typedef struct Mp4 Mp4;

bool mp4_check(Error *error);
bool mp4_check_format(const ClipFormat *format, Error *error);

// Whatever this returns goes to mp4_end(), even if it set the error.
Mp4 *mp4_begin(const OutputFile *file, const ClipFormat *format, const Sound *sound, Error *error);
void mp4_add_frame(Mp4 *mp4, int64_t index, const uint8_t *planes, Error *error);
ClipEncoder mp4_encoder(const Mp4 *mp4);

// Drains the encoders and writes the index, unless `error` is set. Takes NULL.
void mp4_end(Mp4 *mp4, Error *error);

// ---- A clip as frame_00000.png, frame_00001.png, ... in a folder. See frames_folder.c.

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

// ---- A clip at a glance: up to twelve of its frames, evenly spaced from the first to the last, small and in a grid.
// See contact_sheet.c.

enum { CONTACT_SHEET_CELLS = 12 };

typedef struct {
    Image image;    // the whole sheet; the caller frees its pixels
    Grid clip;      // the frames as they arrive
    Grid cells;     // the chosen frames as they are drawn
    int64_t across; // cells in a row
} ContactSheet;

ContactSheet contact_sheet_new(const ClipFormat *format, Error *error);

// The cell that shows a frame of a clip, or -1 if none does.
int64_t contact_sheet_cell(int64_t frames, int64_t index);

// Draws the frame if it has a cell, and otherwise does not read it.
void contact_sheet_add(const ContactSheet *sheet, int64_t index, const float *rgb);
