mod extraction;
mod search;
