// The assertion for errors that are a caller's mistake.
#pragma once

#include <gmock/gmock.h>

#include "core/error.h"

// Checks that a statement throws a CheckError whose message holds `text`.
#define EXPECT_REFUSED(statement, text) \
  EXPECT_THAT([&] { statement; },       \
              ::testing::ThrowsMessage<::opsmith::CheckError>(::testing::HasSubstr(text)))
