# Points, lines and radial masks at 2 to 8 fold, with one and eight coils: the defaults of DataSettings.
{}
